- op: native_layer_norm.out
  kernels:
    - arg_meta: null
      kernel_name: my::layer_norm
- op: cumsum.out
  type_alias: {T: &types [Float, Int], U: *types}
  dim_order_alias: {D: [0, 1]}
  kernels:
    - arg_meta: {self: [T, D], out: [U, D]}
      kernel_name: my::cumsum
- func: my::scale.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)
  dispatch: {CPU: my::scale}
