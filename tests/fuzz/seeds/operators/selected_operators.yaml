et_kernel_metadata:
  aten::cumsum.out:
  - v1/6;0,1|6;0,1|6;0,1
  aten::native_layer_norm.out:
  - default
include_all_operators: false
operators:
  aten::cumsum.out:
    include_all_overloads: false
    is_root_operator: true
  aten::native_layer_norm:
    include_all_overloads: true
    is_root_operator: true
