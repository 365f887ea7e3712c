pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# unit/test_NAME.c is a cmocka program. The other files there are helpers for all of them.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB unit_helpers CONFIGURE_DEPENDS unit/*.c)
list(FILTER unit_helpers EXCLUDE REGEX "/test_[^/]*$")
foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source} ${unit_helpers})
    target_link_libraries(${name} cli PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name})
endforeach()

# tools/NAME.c is a program that integration tests and benchmarks run.
file(GLOB tools CONFIGURE_DEPENDS tools/*.c)
foreach(source ${tools})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} cli)
endforeach()

# fuzz/fuzz_NAME.c is a libFuzzer target. Without STACKD_FUZZ it replays the files that it is given.
file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source ${fuzz_targets})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} cli)
    if(STACKD_FUZZ)
        target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    else()
        target_sources(${name} PRIVATE fuzz/replay.c)
    endif()
endforeach()
