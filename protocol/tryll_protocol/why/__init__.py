"""Why a character said something: where the words came from, and what causes them."""
