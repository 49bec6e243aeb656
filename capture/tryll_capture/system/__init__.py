"""What any program needs of its machine: addresses, files, processes, clocks and logs."""
