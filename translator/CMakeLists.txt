sotdb_add_layer(sotdb_translator sotdb_vm ${CMAKE_DL_LIBS})
sotdb_require(ffi ffi.h libffi-dev)
