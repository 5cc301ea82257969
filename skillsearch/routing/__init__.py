"""Routing: choosing the skills to offer for each turn of a conversation, and loading them within a budget."""
