# Someone else's project. The tests copy it, and the examples that it builds, out of the checkout.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)

if(OXPOOL_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(oxpool GIT_REPOSITORY "${OXPOOL_GIT_URL}" GIT_TAG "${OXPOOL_GIT_TAG}")
  FetchContent_MakeAvailable(oxpool)
else()
  find_package(oxpool 0.1 REQUIRED)
endif()

foreach(target oxpool static)
  add_executable(merge_sort-${target} merge_sort.c)
  target_link_libraries(merge_sort-${target} PRIVATE oxpool::${target})
endforeach()
add_executable(tour tour.cpp)
target_link_libraries(tour PRIVATE oxpool::oxpool)
