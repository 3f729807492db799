# A layer is a top-level folder, built as one target. It sees only its own headers and those of the
# layers that it links, so an include that points the wrong way does not compile.

# Lets `target`, and whatever links it, write #include "<this folder>/header.h".
function(urxe_export_headers target)
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
    set(root ${CMAKE_CURRENT_BINARY_DIR}/include)
    file(MAKE_DIRECTORY ${root})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
    target_include_directories(${target} PUBLIC ${root})
endfunction()

# Builds every source under this folder as the static library `target`.
function(urxe_add_layer target)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
    add_library(${target} STATIC ${sources})
    urxe_export_headers(${target})
endfunction()
