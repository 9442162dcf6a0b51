package sshx

// descriptorLimit is how many handles Windows gives a process.
func descriptorLimit() int { return 1 << 24 }
