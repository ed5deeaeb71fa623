"""Say what to do about a kernel that no library has. Tests run each piece of code given here."""

from etdb.values.operator_kinds import base_name

#: Operators whose decomposition in PyTorch uses only operators that have kernels.
DECOMPOSABLE = ("bucketize",)
#: By a kernel's base name: code that computes the same with kernels that exist, and its limits.
REWRITES = {
    "sort": ("torch.topk(x, x.shape[dim], dim, largest=descending)", ""),
    "kthvalue": ("torch.topk(x, k, dim, largest=False).values.select(dim, -1)", ""),
    "median": (
        "torch.topk(x, (x.shape[dim] + 1) // 2, dim, largest=False).values.select(dim, -1)",
        "",
    ),
    "searchsorted": ("(x.unsqueeze(-1) > sequence).sum(-1)", " for a sequence of one dimension"),
    "cumprod": ("x.log().cumsum(dim).exp()", " if x is positive"),
    "logcumsumexp": ("x.exp().cumsum(dim).log()", " if exp(x) cannot overflow"),
    "scatter_reduce": ("x.scatter_add(dim, index, src)", " if it sums"),
    "adaptive_max_pool2d": (
        "F.max_pool2d(x, (x.shape[-2] // height, x.shape[-1] // width))",
        " if the sizes divide evenly",
    ),
    "erfc": ("1 - torch.erf(x)", " if the smallest values do not matter"),
    "exp2": ("torch.pow(2.0, x)", ""),
    "hypot": ("torch.sqrt(x * x + y * y)", ""),
    "fmax": ("torch.maximum(x, y)", " if neither has a NaN"),
    "fmin": ("torch.minimum(x, y)", " if neither has a NaN"),
    "randint": ("(torch.rand(size) * (high - low)).long() + low", ""),
    "randperm": ("torch.rand(n).topk(n).indices", ""),
}


def fix_for(kernel: str) -> str:
    """Return sentences that say how to do without a `MISSING` kernel, or to supply it."""
    name = base_name(kernel)
    if name in DECOMPOSABLE:
        table = f"torch._decomp.get_decompositions([torch.ops.aten.{name}])"
        change = f"Decompose it before lowering: `exported = exported.run_decompositions({table})`."
    elif name in REWRITES:
        code, limits = REWRITES[name]
        change = f"Replace {name} with `{code}`{limits}."
    else:
        change = f"Compute {name} with other operators, or in the application."
    return f"{change} Or write the kernel, and {registration(kernel)}."


def registration(kernel: str) -> str:
    namespace, _, name = kernel.rpartition("::")
    return f'register it with `EXECUTORCH_LIBRARY({namespace}, "{name}", your_function)`'
