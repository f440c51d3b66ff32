#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace kiln::test {

/// Runs in an empty folder of its own.
class WithClips : public ::testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directories(folder_);
    std::filesystem::current_path(folder_);
  }
  void TearDown() override {
    std::filesystem::current_path(before_);
    std::filesystem::remove_all(folder_);
  }

  static void shell(const std::string& command) {
    ASSERT_EQ(std::system(command.c_str()), 0) << command;
  }  // NOLINT(cert-env33-c)
  /// A moving pattern, at 25 frames a second.
  static std::string clip(const std::string& name, const std::string& options, const std::string& size = "200x120") {
    shell("ffmpeg -v error -nostdin -f lavfi -i testsrc2=s=" + size + ":d=1.2 " + options + " " + name);
    return name;
  }

 private:
  std::filesystem::path before_ = std::filesystem::current_path();
  std::filesystem::path folder_ = std::filesystem::temp_directory_path() / ("kiln-clips-" + std::to_string(getpid()));
};

}  // namespace kiln::test
