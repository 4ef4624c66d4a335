"""The `rnnglm` command. Modules here parse options, call the library and print.

They import torch only inside the commands that need it, so the others start quickly.
"""
