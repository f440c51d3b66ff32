#include "video/address.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace kiln::video {
namespace {

constexpr size_t none = std::string_view::npos;
constexpr std::string_view hidden = "***", ends_of_authority = "/?#";

bool is_letter_or_digit(char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// Cameras also take "/user=admin_password=x" and "?pwd=x". Only "&" surely ends such a value.
std::vector<bool> secret_parameters(std::string_view address) {
  constexpr std::array secrets{"pass", "pwd", "pswd", "token", "secret", "key", "auth", "sig", "credential", "jwt"};
  std::vector<bool> is_secret(address.size());
  std::string name;
  bool is_in_value = false;
  for (size_t at = 0; at < address.size(); ++at) {
    const char c = address[at];
    is_secret[at] = is_in_value = is_in_value && c != '&';
    const auto is_in_name = [&](const char* secret) { return lower_case(name).find(secret) != none; };
    if (c == '=' && std::ranges::any_of(secrets, is_in_name)) is_in_value = true;
    name += c;
    if (std::string_view("/?&;=").find(c) != none) name.clear();
  }
  return is_secret;
}

/// Where the user's name and password end, or `none`. A parameter's password can hold an "@" too.
size_t last_at_sign(std::string_view address, const std::vector<bool>& is_secret) {
  size_t at = address.rfind('@');
  while (at != none && is_secret[at]) at = address.rfind('@', at - 1);
  return at;
}

/// "host", "host:554" or "[::1]:554".
bool is_host_and_port(std::string_view authority) {
  const size_t colon = authority.find(':');
  if (colon == none || authority.starts_with('[')) return true;
  return colon + 1 < authority.size() && authority.find_first_not_of("0123456789", colon + 1) == none;
}

}  // namespace

bool is_address(std::string_view source) {
  const auto end = std::ranges::find_if_not(source, is_letter_or_digit);
  return end != source.begin() && std::string_view(end, source.end()).starts_with("://");
}

SourceKind kind_of_source(const std::string& source) {
  constexpr unsigned video4linux_major = 81;
  if (is_address(source)) return SourceKind::network;
  struct stat status{};
  if (stat(source.c_str(), &status) != 0) return SourceKind::file;
  if (S_ISCHR(status.st_mode) && major(status.st_rdev) == video4linux_major) return SourceKind::camera;
  return S_ISFIFO(status.st_mode) ? SourceKind::pipe : SourceKind::file;
}

std::string without_password(std::string_view source) {
  if (!is_address(source)) return std::string(source);
  const size_t start = source.find("://") + 3, end = source.find_first_of(ends_of_authority, start);
  const std::string_view authority = source.substr(start, end - start);
  const bool has_user = authority.find('@') != none;
  std::vector<bool> is_secret = secret_parameters(source);
  size_t at = last_at_sign(source, is_secret);
  if (at == none && (has_user || !is_host_and_port(authority))) at = source.rfind('@');
  // "host:8080/a@b" may be a password with a slash. A name without a password is a token.
  const size_t colon = source.find(':', start);
  const size_t first = colon < std::min(at, end) ? colon + 1 : has_user ? start : at;
  for (size_t place = first; at != none && place < at; ++place) is_secret[place] = true;

  std::string shown;
  for (size_t place = 0; place < source.size(); ++place) {
    if (!is_secret[place]) shown += source[place];
    if (is_secret[place] && !is_secret[place - 1]) shown += hidden;
  }
  return shown;
}

std::string with_escaped_password(std::string_view address) {
  const size_t start = address.find("://") + 3, at = last_at_sign(address, secret_parameters(address));
  const size_t end = address.find_first_of(ends_of_authority, start);
  if (at == none || at < end) return std::string(address);
  const std::string_view authority = address.substr(start, end - start);
  if (authority.find('@') != none) {
    throw Error("it is not clear which \"@\" ends the password", "write the others as %40");
  }
  if (is_host_and_port(authority)) return std::string(address);
  std::string escaped(address.substr(0, start));
  for (const char c : address.substr(start, at - start)) {
    escaped += ends_of_authority.find(c) == none ? std::string(1, c) : fmt::format("%{:02X}", static_cast<int>(c));
  }
  return escaped.append(address.substr(at));
}

}  // namespace kiln::video
