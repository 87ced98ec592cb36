"""Guided."""
