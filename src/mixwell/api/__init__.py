"""`sample` and its kin: the functions that choose among the layers below."""
