find_package(Boost 1.84 CONFIG REQUIRED)
find_package(CLI11 2 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json 3 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(keel_command ${sources})
set_target_properties(keel_command PROPERTIES OUTPUT_NAME keel)
target_include_directories(keel_command PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(keel_command PRIVATE
  Keel::keel Boost::headers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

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
  target_compile_options(keel_command PRIVATE -O1)
  file(GLOB reports CONFIGURE_DEPENDS reports/*.cpp)
  set_source_files_properties(main.cpp check/claims.cpp text/json.cpp ${reports} PROPERTIES COMPILE_OPTIONS -O0)
endif()
