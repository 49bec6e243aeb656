"""What model servers' requests and answers mean, one dialect to a module."""
