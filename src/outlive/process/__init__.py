"""Running one process tree. It knows nothing of tasks or leases."""
