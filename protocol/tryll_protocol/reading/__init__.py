"""Every guess about a model server's traffic: who spoke, what was said, and in which talk."""
