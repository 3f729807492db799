# The language, the warnings and the layout of the build tree, which mirrors an installation.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()

# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
# GCC takes the files of a unit for headers, in which it would mind private types as members.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(URXE_WERROR)
    add_compile_options(-Werror)
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Left alone, GCC zeroes each burst's header with `rep stos`, which is slow to start.
    string(APPEND CMAKE_CXX_FLAGS_RELEASE
           " -mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign")
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC takes code behind a dozen checks for cold, and makes it small and slow. The data path is
    # such code.
    string(APPEND CMAKE_CXX_FLAGS_RELEASE " --param=hot-bb-frequency-fraction=1000000000")
endif()

if(URXE_SANITIZE)
    add_compile_options(-fsanitize=${URXE_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer -g1)
    add_link_options(-fsanitize=${URXE_SANITIZE})
endif()
if(URXE_SANITIZE MATCHES "undefined")
    # This check opens a pipe, and reports an error in a process that has no descriptor free.
    add_compile_options(-fno-sanitize=vptr)
endif()
if(URXE_SANITIZE MATCHES "thread")
    # TSan does not model Asio's fences, which order nothing in a broker of one thread.
    add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>)
endif()

if(URXE_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link -O1)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
