sotdb_add_layer(sotdb_vm)
