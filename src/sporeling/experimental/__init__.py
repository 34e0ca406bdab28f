"""Parts of the API that MindSpore marks as experimental."""

from sporeling.experimental import optim as optim
