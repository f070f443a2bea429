from ort_common.children import child as child
