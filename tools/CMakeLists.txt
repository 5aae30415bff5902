find_package(Boost 1.84 CONFIG REQUIRED COMPONENTS json url)
find_package(CLI11 2 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json 3 CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE server_sources CONFIGURE_DEPENDS server/*.cpp)
file(GLOB shared_sources CONFIGURE_DEPENDS files.cpp target.cpp text/*.cpp values/*.cpp)
list(REMOVE_ITEM sources ${server_sources} ${shared_sources})

add_library(keel_tools STATIC ${shared_sources})
target_include_directories(keel_tools PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(keel_tools PUBLIC Keel::keel Boost::headers fmt::fmt nlohmann_json::nlohmann_json)

add_executable(keel_command ${sources})
set_target_properties(keel_command PROPERTIES OUTPUT_NAME keel)
target_link_libraries(keel_command PRIVATE keel_tools CLI11::CLI11)

# A module that `keel serve` loads, so that the other commands neither build nor load its libraries.
add_library(keel_server MODULE ${server_sources})
set_target_properties(keel_server PROPERTIES OUTPUT_NAME keel-server)
target_link_libraries(keel_server PRIVATE keel_tools Boost::json Boost::url prometheus-cpp::core Threads::Threads)

# The conformance kit carries its tables of cases, so that it needs no source tree.
file(GLOB tables CONFIGURE_DEPENDS check/cases/*.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tables})
set(cases "")
foreach(table IN LISTS tables)
  file(READ ${table} text)
  string(APPEND cases "R\"table(${text})table\"\n")
endforeach()
file(CONFIGURE OUTPUT cases.inc CONTENT "@cases@" @ONLY)
target_include_directories(keel_command PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(keel_command PRIVATE Keel::plugin_sdk ${CMAKE_DL_LIBS})

# The time goes to the library, while CLI11 and JSON take several times longer to optimise than to compile.
if(NOT MSVC)
  foreach(target keel_tools keel_command keel_server)
    target_compile_options(${target} PRIVATE -O1)
  endforeach()
  file(GLOB reports CONFIGURE_DEPENDS reports/*.cpp)
  set_source_files_properties(main.cpp check/claims.cpp text/json.cpp ${reports} PROPERTIES COMPILE_OPTIONS -O0)
endif()
