"""The viewer's routes, and the child that answers its queries."""
