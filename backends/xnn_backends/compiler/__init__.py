"""From a step to a loop of machine code: trace, fuse, lower. Nothing here names a device."""
