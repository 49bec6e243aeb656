"""Other model servers' protocols, translated into Tryll's messages."""
