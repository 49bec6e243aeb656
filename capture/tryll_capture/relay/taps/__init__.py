"""The ways in. A tap hands messages to the intake and knows nothing of the journal."""
