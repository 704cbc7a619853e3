"""Tables that are sets of series: finding them, their examples, and their backtests."""
