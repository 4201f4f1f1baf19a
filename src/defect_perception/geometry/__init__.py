"""Cameras, poses, geodesy and triangulation."""
