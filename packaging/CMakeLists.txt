include(GNUInstallDirs)

install(TARGETS stackd)
install(FILES stackd.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME stackd)
install(FILES stackd.service DESTINATION lib/systemd/user)
install(FILES ../README.md ../CHANGELOG.md TYPE DOC)
install(DIRECTORY ../docs TYPE DOC)

# The manual page is made from the program's own help, when it is installed.
install(CODE "
    set(folder \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_MANDIR}/man1\")
    file(MAKE_DIRECTORY \"\${folder}\")
    execute_process(COMMAND \"${CMAKE_CURRENT_SOURCE_DIR}/make-manual\" \"$<TARGET_FILE:stackd>\"
                    COMMAND gzip -9n OUTPUT_FILE \"\${folder}/stackd.1.gz\" COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_MANDIR}/man1/stackd.1.gz\")")

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The stackd project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "stack-walking server for processes, remotes and cores")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Gives the stack of every thread, with names and source lines, over JSON-RPC,\nto editors, or on the command line.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are loaded when first needed, so dpkg-shlibdeps does not see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libssl3, libdebuginfod1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, gdbserver")
include(CPack)
