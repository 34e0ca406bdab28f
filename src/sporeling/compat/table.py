"""Where the names of MindSpore's modules are in sporeling."""

# A module path, and the modules in which its names are found ("" is the top level). Braces list alternatives. Where
# sporeling has a real module of that path, the row supplies only what that module lacks.
_ROWS: dict[str, tuple[str, ...]] = {
    "log": ("compat.log",),
    "common": ("",),
    "communication.management": ("communication",),
    "common.{api,tensor,parameter,seed,generator,sparse_tensor,mutable,lazy_inline,recompute,symbol}": ("",),
    "common.{hook_handle,jit_config,_decorator}": ("",),
    "nn.{cell,layer,loss,optim,wrap,grad,learning_rate_schedule,dynamic_lr}": ("nn",),
    "nn.layer.{activation,basic,channel_shuffle,combined,container,conv,dense,embedding,image,math}": ("nn",),
    "nn.layer.{normalization,padding,pooling,rnn_cells,rnns,timedistributed,transformer}": ("nn",),
    "nn.loss.loss": ("nn",),
    "nn.optim.{ada_grad,adadelta,adafactor,adam,adamax,asgd,ftrl,lamb,lars,lazyadam,momentum,optimizer}": ("nn",),
    "nn.optim.{proximal_ada_grad,rmsprop,rprop,sgd}": ("nn",),
    "nn.wrap.{cell_wrapper,grad_reducer,loss_scale}": ("nn",),
    "nn.grad.cell_grad": ("nn",),
    "nn.metrics": ("train",),
    "ops.{operations,functional,function,composite,primitive,auto_generate}": ("ops",),
    "ops.operations.{array_ops,comm_ops,debug_ops,image_ops,inner_ops,linalg_ops,math_ops,nn_ops}": ("ops",),
    "ops.operations.{other_ops,random_ops,sparse_ops,custom_ops,_inner_ops}": ("ops",),
    "ops.function.{array_func,clip_func,debug_func,grad,image_func,linalg_func,math_func,nn_func}": ("ops",),
    "ops.function.{other_func,parameter_func,random_func,sparse_func,spectral_func,vmap_func}": ("ops",),
    "ops.function.grad.grad_func": ("ops",),
    "ops.composite.{base,clip_ops,math_ops,multitype_ops}": ("ops",),
    "train.{callback,model,metrics,dataset_helper,summary}": ("train",),
    "train.summary.summary_record": ("train",),
    "train.callback.{_callback,_checkpoint,_loss_monitor,_time_monitor,_early_stop}": ("train",),
    "train.metrics.{metric,accuracy}": ("train",),
    "train.serialization": ("formats", "train", ""),
    "train.{amp,loss_scale_manager}": ("amp", "train"),
    "dataset.{engine,core}": ("dataset",),
    "dataset.engine.{datasets,datasets_vision,datasets_text,samplers}": ("dataset",),
    "dataset.engine.{datasets_standard_format,datasets_user_defined}": ("dataset",),
    "dataset.core.config": ("dataset.config",),
    "dataset.vision.{c_transforms,py_transforms,transforms,utils}": ("dataset.vision",),
    "dataset.transforms.{c_transforms,py_transforms,transforms}": ("dataset.transforms",),
    "dataset.text.{transforms,utils}": ("dataset.text",),
}

# Names that MindSpore once had, and those that took their place.
RENAMED = {"sporeling.ms_function": "jit", "sporeling.ms_class": "jit_class", "sporeling.nn._Loss": "LossBase"}


def _expand(pattern: str) -> list[str]:
    head, _, choices = pattern.partition("{")
    return [head + choice for choice in choices.removesuffix("}").split(",")]


def _full(path: str) -> str:
    return f"sporeling.{path}" if path else "sporeling"


MODULES = {_full(path): tuple(map(_full, sources)) for row, sources in _ROWS.items() for path in _expand(row)}
