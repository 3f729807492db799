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

# Compiles the sources of each folder as one unit, so their private names must differ. That parses
# the headers once, which builds and lints several times faster, and lets calls between the files be
# inlined. Subfolders given as further arguments join the unit of the target's own folder.
function(urxe_unite target)
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
        cmake_path(GET source PARENT_PATH folder)
        file(RELATIVE_PATH unit ${CMAKE_CURRENT_SOURCE_DIR} ${folder})
        if(unit STREQUAL "" OR unit IN_LIST ARGN)
            set(unit top)
        endif()
        string(MAKE_C_IDENTIFIER ${unit} unit)
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
    endforeach()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${URXE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# Builds every source under this folder as the static library `target`.
function(urxe_add_layer target)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
    add_library(${target} STATIC ${sources})
    urxe_unite(${target} ${ARGN})
    urxe_export_headers(${target})
    target_link_libraries(${target} INTERFACE urxe_runtime)
endfunction()
