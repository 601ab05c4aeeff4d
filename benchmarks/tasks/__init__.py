"""What runs inside the contestants' processes: the timing and the checks."""
