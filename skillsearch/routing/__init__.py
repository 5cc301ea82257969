"""One session's view of the skills: turns and their budgets, activation and forks."""
