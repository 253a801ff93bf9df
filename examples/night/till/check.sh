python -B -c 'import test_till as t; [f() for n, f in vars(t).items() if n[:5] == "test_"]'
