# The installation, and the archive and the Debian package made from it. Each part finds the others
# relative to itself, so the tree can be moved, and the names of its folders are fixed.

include(CMakePackageConfigHelpers)

set_target_properties(urxe_command PROPERTIES EXPORT_NAME command)
install(TARGETS urxe_command EXPORT urxe DESTINATION bin)
install(TARGETS urxe EXPORT urxe DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS urxe_preload urxe_entry urxe_loopback urxe_broker_program DESTINATION lib/urxe)
install(DIRECTORY verbs_provider/include/ DESTINATION include)

install(FILES docs/urxe.1 DESTINATION share/man/man1)
install(FILES tools/completion.bash DESTINATION share/bash-completion/completions RENAME urxe)
install(FILES CHANGELOG.md DESTINATION share/doc/urxe)
install(DIRECTORY docs/ DESTINATION share/doc/urxe PATTERN urxe.1 EXCLUDE)

configure_file(cmake/urxe.pc.in urxe.pc @ONLY)
write_basic_package_version_file(urxe-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/urxe.pc DESTINATION lib/pkgconfig)
install(EXPORT urxe NAMESPACE urxe:: FILE urxe-targets.cmake DESTINATION lib/cmake/urxe)
install(FILES cmake/urxe-config.cmake ${PROJECT_BINARY_DIR}/urxe-config-version.cmake
        DESTINATION lib/cmake/urxe)

set(CPACK_GENERATOR DEB)  # and TGZ, with -G
set(CPACK_PACKAGE_FILE_NAME urxe-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The urxe developers")
set(CPACK_PACKAGE_DESCRIPTION
    "Gives unmodified libibverbs and librdmacm programs an RDMA device, with no root,
kernel module or RDMA hardware.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ibverbs-utils, libibverbs-dev, perftest, rdmacm-utils")
include(CPack)
