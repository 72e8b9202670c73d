"""What an API server would refuse, found without one."""
