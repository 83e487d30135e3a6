"""The compiled engine, built from src_c/."""
