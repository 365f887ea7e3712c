cmake_minimum_required(VERSION 3.19)
project(stackd VERSION 0.1.0 LANGUAGES C)

option(STACKD_TESTS "Build the unit tests, test tools and benchmark helpers" OFF)
set(STACKD_SANITIZE OFF CACHE STRING
    "ON for AddressSanitizer and UndefinedBehaviorSanitizer, or thread for ThreadSanitizer")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 STACKD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wmissing-prototypes -Wno-missing-field-initializers
                    -fstack-protector-strong)
add_link_options(-Wl,--as-needed)
if(STACKD_SANITIZE STREQUAL "thread")
    add_compile_options(-O1 -fsanitize=thread)
    add_link_options(-fsanitize=thread)
elseif(STACKD_SANITIZE)
    add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET glib-2.0>=2.68)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libelf libdw)
pkg_check_modules(INFLATE REQUIRED IMPORTED_TARGET libdeflate libzstd liblzma)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET expat)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)
pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(OPENSSL REQUIRED libssl>=3) # Only its headers: it is loaded when needed.
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)

# Each folder is a library that sees its own headers and those of the layers below it, and no
# others: its include directory holds nothing but a link to the folder.
function(add_layer name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
    list(FILTER sources EXCLUDE REGEX "/main\\.c$")
    set(include_directory ${CMAKE_BINARY_DIR}/include/${name})
    file(MAKE_DIRECTORY ${include_directory})
    file(CREATE_LINK ${CMAKE_SOURCE_DIR}/${name} ${include_directory}/${name} SYMBOLIC)
    add_library(${name} STATIC ${sources})
    target_include_directories(${name} PUBLIC ${include_directory})
    target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

add_layer(support PkgConfig::GLIB Threads::Threads)
add_layer(cfi support)
add_layer(modules cfi PkgConfig::ELFUTILS PkgConfig::INFLATE ${IBERTY_LIBRARY})
add_layer(unwind modules ${ZYDIS_LIBRARY})
add_layer(targets unwind PkgConfig::EXPAT PkgConfig::SECCOMP rt)
add_layer(protocol targets PkgConfig::CJSON)
add_layer(server protocol PkgConfig::UV ${CMAKE_DL_LIBS})
add_layer(cli server)

# The flame graph's page, as the bytes of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cli/flame_graph.html)
file(READ cli/flame_graph.html page HEX)
string(REGEX REPLACE ".." "0x\\0," page ${page})
file(GENERATE OUTPUT generated/flame_graph_page.inc CONTENT ${page})
target_include_directories(cli PRIVATE ${CMAKE_BINARY_DIR}/generated)

add_executable(stackd cli/main.c)
target_link_libraries(stackd cli)
if(STACKD_SANITIZE STREQUAL "thread")
    target_sources(stackd PRIVATE tests/races/wrappers.c)
endif()

add_subdirectory(packaging)

if(STACKD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
