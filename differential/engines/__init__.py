"""The three engines that run each statement."""
