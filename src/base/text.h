#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// As UTF-8. A byte order mark chooses between UTF-8 and UTF-16, and is dropped.
std::string decode_text(std::string_view bytes);
/// Throws Error, naming the line, unless `text` is UTF-8 and free of NUL.
void check_text(std::string_view text);
/// A file's content by decode_text() and check_text(). An Error names the file.
std::string read_text(const std::filesystem::path& path);

/// Lines end in LF, CRLF or CR. A final line ending starts no further line.
std::vector<std::string_view> lines_of(std::string_view text);
/// The trimmed, non-empty pieces between any of the `separators`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::string_view trimmed(std::string_view text);
/// Without a pair of single or double quotes around it.
std::string_view unquoted(std::string_view text);
std::string lower_case(std::string_view text);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);
/// "1 picture", "2 pictures".
std::string counted(int64_t count, std::string_view noun);

/// Nothing unless all of `text`, spaces around it aside, is one finite number. The locale plays no part.
std::optional<double> parse_number(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);

/// Throws Error unless `text` is a number from `least` to `most`.
int integer_within(std::string_view text, int least, int most);
double number_within(std::string_view text, double least, double most);
/// The place of `text`, in any case, among lower-case `choices`. Throws Error, listing them, if it is not there.
size_t index_of_choice(std::string_view text, const std::vector<std::string>& choices);

constexpr char32_t replacement_character = 0xfffd;
/// Removes the first character from non-empty `text`. Where that is not UTF-8, removes one byte and gives nothing.
std::optional<char32_t> take_code_point(std::string_view& text);

}  // namespace kiln
