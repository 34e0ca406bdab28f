"""What a child process of `sporeling run` finds on its path when it imports `mindspore`."""

from sporeling import compat

compat.stand_in_for_mindspore()
