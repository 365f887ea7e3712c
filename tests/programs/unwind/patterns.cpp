// Real C++ code that any compiler can build for either word size: the standard library's templates.
#include <algorithm>
#include <iostream>
#include <map>
#include <regex>
#include <sstream>

int main(int argument_count, char **arguments) {
    std::map<std::string, std::vector<std::string>> found;
    for (int i = 2; i < argument_count; i++) {
        try {
            const std::string text = arguments[i];
            const std::regex pattern(arguments[1]);
            for (std::sregex_iterator match(text.begin(), text.end(), pattern), end; match != end;
                 ++match)
                found[match->str()].push_back(std::regex_replace(text, pattern, "<$&>"));
        } catch (const std::regex_error &error) {
            std::cerr << error.what() << '\n';
        }
    }
    for (auto &entry : found) {
        std::stable_sort(entry.second.begin(), entry.second.end());
        std::cout << entry.first << ' ' << entry.second.front() << '\n';
    }
}
