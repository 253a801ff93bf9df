python -B -m unittest --quiet
