# Debian's xsimd names xtl, which only its complex batches use, without looking for it.
if(xsimd_DIR AND TARGET xsimd AND NOT TARGET xtl)
  set_property(TARGET xsimd PROPERTY INTERFACE_LINK_LIBRARIES "")
endif()
