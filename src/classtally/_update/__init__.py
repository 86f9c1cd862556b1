"""Where a prepared batch is counted: in place, on threads or on a device. `routes` alone chooses."""
