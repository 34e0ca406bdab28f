"""Code that Model calls as it trains and evaluates."""

from sporeling.train.callback import base, checkpoints, monitors, steering, summaries
from sporeling.train.callback.base import *
from sporeling.train.callback.checkpoints import *
from sporeling.train.callback.monitors import *
from sporeling.train.callback.steering import *
from sporeling.train.callback.summaries import *

__all__ = [*base.__all__, *checkpoints.__all__, *monitors.__all__, *steering.__all__, *summaries.__all__]

# Private in MindSpore, but programs with a training loop of their own import them.
_InternalCallbackParam = InternalCallbackParam = base.CallbackParams
_CallbackManager = base.CallbackManager
_handle_loss = base.loss_of
