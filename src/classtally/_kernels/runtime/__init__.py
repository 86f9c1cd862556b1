"""All that compiles, caches or calls a kernel, or emits LLVM. docs/kernels.md explains it.

A kernel is compiled in one of two ways, from the same source. `fast` makes object files that later processes load
without importing Numba. `plain` is an ordinary `numba.njit`, and is used whenever `fast` fails.

Only `fast` and `linking` rely on these names, which are private or about to go:

    numba.core.codegen.JITCodeLibrary       with _optimize_functions, _optimize_final_module, _finalize_final_module,
                                            _final_module, _finalized, _codegen._data_layout and _codegen._engine
    numba.core.compiler.Compiler            with define_pipelines and state.library
    numba.njit                              its options pipeline_class, no_cpython_wrapper, no_cfunc_wrapper,
                                            no_rewrites and _nrt
    a dispatcher                            its get_call_template and overloads
    a compile result                        its fndesc, target_context, library.get_llvm_str and
                                            library.serialize_using_object_code
    a target context                        its create_module, declare_function, insert_const_string and
                                            call_conv.call_function
    llvmlite.binding.create_mcjit_compiler

Both ways rely on Numba's low-level extension API, and on these names at its edge:

    numba.core.cgutils                      with the _getvalue of a struct proxy
    numba.core.typing.templates.AttributeTemplate
    a target context                        its enable_boundscheck and call_conv.return_user_exc

They also read the fields of tuples and of NumPy's arrays at the offsets that `objects` lists.
"""
