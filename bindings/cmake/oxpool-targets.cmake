# Defines oxpool::oxpool and oxpool::static, from _oxpool_include, _oxpool_lib and _oxpool_scope.

add_library(oxpool::oxpool SHARED IMPORTED ${_oxpool_scope})
set_target_properties(oxpool::oxpool PROPERTIES
  IMPORTED_LOCATION "${_oxpool_lib}/liboxpool.so.0"
  IMPORTED_SONAME liboxpool.so.0
  INTERFACE_INCLUDE_DIRECTORIES "${_oxpool_include}")

add_library(oxpool::static STATIC IMPORTED ${_oxpool_scope})
set_target_properties(oxpool::static PROPERTIES
  IMPORTED_LOCATION "${_oxpool_lib}/liboxpool.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_oxpool_include}"
  INTERFACE_LINK_LIBRARIES "pthread;dl;m;rt")
