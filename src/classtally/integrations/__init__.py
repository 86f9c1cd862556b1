"""Adapters for training frameworks and engines. Each imports its framework, and only classtally's public names."""
