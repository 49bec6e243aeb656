"""Questions about turns: findings, rules, statistics, differences and search."""
