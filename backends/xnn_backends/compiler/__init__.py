"""From a step to a loop of machine code: trace, plan, lower. Nothing here names a device."""
