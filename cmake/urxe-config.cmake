# find_package(urxe) gives the library urxe::urxe, for <urxe/urxedv.h>, and the command
# urxe::command, for add_test(NAME ... COMMAND urxe::command run --private -- ...).

if(NOT TARGET urxe::urxe)
    include(${CMAKE_CURRENT_LIST_DIR}/urxe-targets.cmake)
    set_property(TARGET urxe::urxe APPEND PROPERTY INTERFACE_LINK_LIBRARIES ibverbs)
endif()
