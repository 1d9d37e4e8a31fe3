"""Why a program takes long to compile: where the seconds went, and what in the program is to blame."""
